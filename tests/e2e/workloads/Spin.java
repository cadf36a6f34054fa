import java.io.File;

/** Burns in compiled code, says so in the file "warm", and goes on until it is killed. */
public class Spin {
    static volatile long total;

    static void churn() {
        long value = total;
        for (int i = 0; i < 100000; i++)
            value = value * 31 + (value >> 7) + i;
        total = value;
    }

    public static void main(String[] arguments) throws Exception {
        for (int round = 0;; round++) {
            churn();
            if (round == 1000)
                new File("warm").createNewFile();
        }
    }
}
